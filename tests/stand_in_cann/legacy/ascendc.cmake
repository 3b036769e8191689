if(NOT SOC_VERSION MATCHES "^Ascend910" OR NOT CMAKE_BUILD_TYPE OR NOT EXISTS "${ASCEND_CANN_PACKAGE_PATH}")
    message(FATAL_ERROR "needs SOC_VERSION, CMAKE_BUILD_TYPE and ASCEND_CANN_PACKAGE_PATH")
endif()
if(NOT CMAKE_GENERATOR STREQUAL "Unix Makefiles" OR CMAKE_BINARY_DIR MATCHES " ")
    message(FATAL_ERROR "an obscure failure, late in the build")
endif()
set(CMAKE_SKIP_RPATH TRUE)

# The source is compiled apart from the target, and so sees none of that target's include directories.
function(ascendc_library target type)
    add_library(${target}_objects OBJECT ${ARGN} "${ASCEND_CANN_PACKAGE_PATH}/stub.cpp")
    target_compile_options(${target}_objects PRIVATE -std=c++17 -O0 -fPIC "-I${ASCEND_CANN_PACKAGE_PATH}/tikcfw")
    target_compile_options(${target}_objects PRIVATE $<$<NOT:$<BOOL:$<TARGET_PROPERTY:AUTO_SYNC_OFF>>>:--cce-auto-sync>)
    target_compile_definitions(${target}_objects PRIVATE "STUB=kernel_${SOC_VERSION}")
    add_library(${target} ${type} $<TARGET_OBJECTS:${target}_objects>)
    set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/lib")
endfunction()

# Until this has turned auto-sync off, the kernel's objects do not build.
function(ascendc_compile_options target scope)
    if(ARGN STREQUAL "--cce-auto-sync=off")
        set_target_properties(${target}_objects PROPERTIES AUTO_SYNC_OFF TRUE)
    endif()
endfunction()

function(ascendc_include_directories target scope)
    target_include_directories(${target}_objects PRIVATE ${ARGN})
endfunction()
