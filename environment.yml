# The toolchain and libraries that ./run installs. The sysroot sets the oldest glibc that binaries run on.
channels: [conda-forge, nodefaults]
dependencies:
  - gxx=14.4
  - sysroot_linux-64=2.34
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - pkg-config
  - libhwy=1.4.0
  - libboost-devel=1.91
  - nlohmann_json=3.12
  - spdlog=1.17
  - fmt=12.1
  - pcre2=10.47
  - libutf8proc=2.11
  - libhwloc=2.15
  - libxml2-devel
  - libcurl=8.23
  - openssl=3
  - yaml-cpp=0.8
  - gtest=1.17
  - rapidcheck
