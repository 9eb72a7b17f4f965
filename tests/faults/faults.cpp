// Preloaded into minke by the end-to-end tests, to give it a host and faults that are not really there:
//   FAULT_ROOT        a folder whose files stand in for those of the same path under /proc
//   FAULT_READ_DELAY  a file; while it exists, each pread takes the milliseconds that it holds
//   FAULT_DENY_NUMA   makes the kernel refuse calls that place memory
// SIGUSR1 freezes the one thread that gets it.
#include <array>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <tuple>

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

template <class Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

void deny_numa_calls() {
  auto filter = std::to_array<sock_filter>({
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mbind, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_set_mempolicy, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
  });
  const sock_fprog program{filter.size(), filter.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    std::abort();
  }
}

[[gnu::constructor]] void install() {
  if (std::getenv("FAULT_DENY_NUMA") != nullptr) deny_numa_calls();
  std::signal(SIGUSR1, [](int) {
    while (true) pause();
  });
}

}  // namespace

extern "C" FILE* fopen(const char* path, const char* mode) {
  auto* const open = real<FILE*(const char*, const char*)>("fopen");
  const char* root = std::getenv("FAULT_ROOT");
  if (root != nullptr && std::string_view(path).starts_with("/proc/")) {
    if (FILE* file = open((std::string(root) + path).c_str(), mode)) return file;
  }
  return open(path, mode);
}

extern "C" ssize_t pread(int descriptor, void* bytes, size_t count, off_t offset) {
  const char* setting = std::getenv("FAULT_READ_DELAY");
  if (FILE* file = setting != nullptr ? std::fopen(setting, "r") : nullptr) {
    std::array<char, 16> text{};
    std::ignore = std::fread(text.data(), 1, text.size() - 1, file);
    std::fclose(file);
    usleep(1000 * std::strtol(text.data(), nullptr, 10));
  }
  return syscall(SYS_pread64, descriptor, bytes, count, offset);
}
