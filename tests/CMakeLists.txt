find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

add_custom_target(unit_tests)

# minke_unit_test(FOLDER ROOM_LIBRARY...): one test program from the files of tests/unit/FOLDER.
function(minke_unit_test folder)
  file(GLOB sources CONFIGURE_DEPENDS unit/${folder}/*.cpp)
  add_executable(${folder}_test ${sources})
  target_include_directories(${folder}_test PRIVATE unit)
  target_link_libraries(${folder}_test PRIVATE ${ARGN} GTest::gtest_main GTest::gmock rapidcheck)
  # Optimising test bodies costs more in compiling than it saves in running.
  target_compile_options(${folder}_test PRIVATE -O0)
  add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
  set_tests_properties(${folder} PROPERTIES TIMEOUT 600 ENVIRONMENT "RC_PARAMS=seed=1")
  add_dependencies(unit_tests ${folder}_test)
endfunction()

minke_unit_test(base minke_base)
minke_unit_test(options minke_options)
minke_unit_test(checkpoint minke_checkpoint)
minke_unit_test(weights minke_weights)
minke_unit_test(text minke_text)
minke_unit_test(program minke_program)
minke_unit_test(models minke_models)
minke_unit_test(http minke_http)
minke_unit_test(backends minke_backends_reference minke_backends_cpu)
# The exception: this file does the arithmetic of whole models.
set_source_files_properties(unit/backends/amx_model.cpp PROPERTIES COMPILE_OPTIONS -O2)
minke_unit_test(plan minke_plan)
minke_unit_test(engine minke_engine minke_models minke_backends_cpu)
minke_unit_test(api minke_api)
minke_unit_test(bench minke_bench minke_models)
target_compile_definitions(bench_test PRIVATE MINKE_TIMING_MODELS="${PROJECT_SOURCE_DIR}/benchmarks/models")
minke_unit_test(doctor minke_doctor)

# Each file in tests/probes is a program through which an end-to-end test reaches one room directly.
file(GLOB probes CONFIGURE_DEPENDS probes/*.cpp)
foreach(source IN LISTS probes)
  cmake_path(GET source STEM probe)
  add_executable(${probe} ${source})
  target_link_libraries(${probe} PRIVATE minke_text)
endforeach()
target_link_libraries(draft_probe PRIVATE minke_cli)

add_library(faults MODULE faults/faults.cpp)
# Fortified headers define the functions that it stands in for.
target_compile_options(faults PRIVATE -U_FORTIFY_SOURCE)
