# minke_room(FOLDER [USES ROOM...] [LIBRARIES TARGET...])
# Makes src/FOLDER a library, and fails its build if it includes from a room that it does not use.
function(minke_room room)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LIBRARIES")
  string(REPLACE "/" "_" target "minke_${room}")
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${room}/*.cpp ${PROJECT_SOURCE_DIR}/src/${room}/*.h)
  set(sources ${files})
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")

  set(visible ${room})
  foreach(used IN LISTS arg_USES)
    string(REPLACE "/" "_" used "minke_${used}")
    get_target_property(inherited ${used} MINKE_VISIBLE_ROOMS)
    list(APPEND visible ${inherited})
    list(APPEND arg_LIBRARIES ${used})
  endforeach()
  list(REMOVE_DUPLICATES visible)
  list(JOIN visible "|" allowed)

  set(check ${PROJECT_SOURCE_DIR}/cmake/check_includes.cmake)
  add_custom_command(
    OUTPUT ${target}.checked
    COMMAND ${CMAKE_COMMAND} -D "allowed=${allowed}" -D "files=${files}" -P ${check}
    COMMAND ${CMAKE_COMMAND} -E touch ${target}.checked
    DEPENDS ${files} ${check}
    COMMENT "Checking the includes of ${room}"
    VERBATIM)

  add_library(${target} STATIC ${sources} ${target}.checked)
  set_target_properties(${target} PROPERTIES MINKE_VISIBLE_ROOMS "${visible}")
  # Relative includes let every clone share one compiler cache.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${MINKE_UNITY} UNITY_BUILD_RELOCATABLE ON)
  # It takes a file that a unity build includes for a header.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:$<$<BOOL:${MINKE_UNITY}>:-Wno-subobject-linkage>>)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PUBLIC ${arg_LIBRARIES})
endfunction()
