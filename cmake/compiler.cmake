set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${MINKE_DEVELOP})

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# The first `./run serve` waits for this build, and -O3 pays only in the kernels, which ask for it themselves.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_FLAGS_SANITIZE
    "-Og -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS")

# Designated initialisers leave defaulted members out on purpose.
add_compile_options(-Wall -Wextra -Wshadow=local -Wno-missing-field-initializers)
# A sum must round the same way in every tile shape, so only the code decides where a multiply-add is fused.
add_compile_options(-ffp-contract=off -fno-math-errno)
