#include "doctor/log/signatures.h"

namespace minke::doctor {

// Packages, compilers, checkpoints and flags.
// clang-format off
std::vector<Signature> software_signatures() {
  using enum Role;
  constexpr std::string_view kMtpTitle = "The MTP layer could not be loaded";
  constexpr std::string_view kMtpCause = "Speculation needs it, and this checkpoint lacks it or has it unquantised.";
  constexpr std::string_view kMtpFix =
      "use a checkpoint whose MTP layer was quantised with the rest, or leave out the --speculative flags.";
  return {
    {.id = "triton-cache", .lines = "AttrsDescriptor & unexpected keyword argument", .title = "Triton's cache is stale",
     .cause = "It was written by another version of Triton, before a reinstall.",
     .fix = "delete ~/.triton/cache and /tmp/torchinductor_$USER. If it recurs, install the Triton that PyTorch pins."},
    {.id = "mtp-layer", .lines = "keyerror: ", .after = "_nextn.py | _mtp.py", .within = 40,
     .title = kMtpTitle, .cause = kMtpCause, .fix = kMtpFix},
    {.id = "mtp-layer",
     .lines = "keyerror: 'model.layers.61. | keyerror: 'model.decoder. | error & num_nextn_predict_layers | "
              "mtp layer & missing | mtp layer & not found | mtp weights & not found",
     .title = kMtpTitle, .cause = kMtpCause, .fix = kMtpFix},
    {.id = "weight-names", .role = Suspect, .lines = "keyerror: ", .after = "in load_weights", .within = 4,
     .title = "The checkpoint has a tensor that the model does not",
     .cause = "Its quantisation or its variant of the architecture is not one that this version loads.",
     .fix = "leave out --quantization so that config.json decides, or upgrade SGLang."},
    {.id = "video-decoder", .role = Suspect, .lines = "no module named & decord | decord & not installed",
     .title = "Video cannot be decoded",
     .cause = "The decord package is missing, so a request with a video fails, with 502 behind a router.",
     .fix = "pip install decord"},
    {.id = "binary-mismatch",
     .lines = "importerror & undefined symbol | oserror & undefined symbol | glibcxx_ & not found",
     .title = "Compiled packages do not match",
     .cause = "An extension, such as sgl-kernel or FlashInfer, was built for another version of PyTorch or of its "
              "libraries.",
     .fix = "install SGLang in a fresh environment, so that it brings the versions that it pins."},
    {.id = "missing-library", .lines = "importerror & cannot open shared object | oserror & cannot open shared object",
     .title = "A shared library is missing",
     .cause = "It is not installed, or the package was built for another CUDA version.",
     .fix = "install the library that the line names, or add its folder to LD_LIBRARY_PATH."},
    {.id = "missing-module", .role = Suspect, .lines = "modulenotfounderror: | importerror: cannot import name",
     .title = "A Python package is missing or of the wrong version",
     .cause = "The environment does not hold what this version of SGLang needs.",
     .fix = "install the package that the line names, or SGLang in a fresh environment."},
    {.id = "kernel-build",
     .lines = "ninja build failed | ninja: build stopped | nvcc fatal | could not find nvcc | nvcc: not found | "
              "failed to find c compiler | python.h: no such file | cannot find -lcuda",
     .title = "A kernel could not be compiled at run time",
     .cause = "The compiler, its headers or the CUDA toolkit are missing, or too old for this GPU.",
     .fix = "install gcc, Python's headers and the CUDA toolkit that PyTorch was built with, set CUDA_HOME, and delete "
            "~/.cache/flashinfer and ~/.triton/cache."},
    {.id = "unknown-model",
     .lines = "does not recognize this architecture | are not supported for now | has no sglang implementation | "
              "unsupported architectures",
     .title = "The model's architecture is not known", .cause = "SGLang or transformers is older than the model.",
     .fix = "upgrade both to the versions that the model's card names."},
    {.id = "remote-code", .lines = "error & trust_remote_code=true | please pass the argument `trust_remote_code",
     .title = "The checkpoint wants to run its own code",
     .cause = "Its config or tokenizer is not built into transformers.",
     .fix = "read that code, then add --trust-remote-code."},
    {.id = "damaged-weights", .lines = "error while deserializing header | safetensorerror",
     .title = "A weight file is damaged", .cause = "Its download broke off, or it is a Git LFS pointer.",
     .fix = "download it again; `minke plan --model FOLDER` names the file."},
    {.id = "model-not-found",
     .lines = "repo id must be in the form | repositorynotfounderror | gatedrepoerror | "
              "couldn't connect to & huggingface",
     .title = "The model could not be found",
     .cause = "The folder does not exist here, or the hub cannot be reached or wants a token.",
     .fix = "check the path as the container sees it, or set HF_TOKEN, or HF_ENDPOINT for a mirror."},
    {.id = "indivisible", .lines = "error & is not divisible by", .title = "The model cannot be split this many ways",
     .cause = "Its heads, or the blocks of its quantised weights, do not divide by --tp.",
     .fix = "use a smaller --tp, with --dp for the other GPUs; for experts, add --ep-size."},
    {.id = "bad-flag", .lines = "error: unrecognized arguments | error: argument - | error: ambiguous option",
     .title = "A flag was refused", .cause = "This version does not know the flag or its value.",
     .fix = "compare it with --help; flags are renamed between versions."},
    {.id = "port-taken", .lines = "address already in use | eaddrinuse", .title = "A port is taken",
     .cause = "Another process listens on it, often a rank left over from the last run.",
     .fix = "find it with `ss -ltnp` and end it, or choose another port."},
    {.id = "disk-full", .lines = "no space left on device | disk quota exceeded", .title = "A disk is full",
     .cause = "A download, a kernel cache or /dev/shm has no room.", .fix = "find it with `df -h`, and make room."},
    {.id = "kernel-compiler", .role = Suspect, .lines = kException, .condition = names_an_exception,
     .after = "triton/compiler/ | triton/backends/", .within = 8, .title = "Triton could not compile a kernel",
     .cause = "Its version does not suit this GPU, the CUDA toolkit or the kernel.",
     .fix = "delete ~/.triton/cache and install the Triton that PyTorch pins, or try another --attention-backend."},
  };
}
// clang-format on

}  // namespace minke::doctor
