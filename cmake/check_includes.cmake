# Fails if one of `files` has a quoted include from outside the `allowed` rooms.
foreach(file IN LISTS files)
  file(STRINGS ${file} includes REGEX "^#include \"")
  list(FILTER includes EXCLUDE REGEX "\"(${allowed})/")
  if(includes)
    message(FATAL_ERROR "${file} may include only from ${allowed}, but has: ${includes}")
  endif()
endforeach()
