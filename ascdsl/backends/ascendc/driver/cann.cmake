# Building an emitted file with the user's CANN. Include this before project(), give that
# ${ASCDSL_LANGUAGES}, and then call ascdsl_add_kernels(). SOC_VERSION names the chip.

set(ASCEND_CANN_PACKAGE_PATH "$ENV{ASCEND_HOME_PATH}" CACHE PATH "Where CANN is installed")
if(NOT EXISTS "${ASCEND_CANN_PACKAGE_PATH}/include/acl/acl.h")
    unset(ASCEND_CANN_PACKAGE_PATH CACHE)
    message(FATAL_ERROR "CANN was not found. Source its set_env.sh, or pass -DASCEND_CANN_PACKAGE_PATH=FOLDER. "
        "To build for this machine's CPU instead, pass -DASCDSL_HOST=ON.")
endif()
set(ENV{ASCEND_HOME_PATH} "${ASCEND_CANN_PACKAGE_PATH}")  # the vendor's modules read both

set(ASCDSL_CANN_MODULES)
foreach(part compiler tools ascendc_devkit)
    list(APPEND ASCDSL_CANN_MODULES "${ASCEND_CANN_PACKAGE_PATH}/${part}/tikcpp/ascendc_kernel_cmake")
endforeach()

# CANN 8.5 and later add the language ASC. Atlas A2 and A3 are both dav-2201.
set(CMAKE_ASC_ARCHITECTURES dav-2201)
find_package(ASC QUIET NO_DEFAULT_PATH PATHS "${ASCEND_CANN_PACKAGE_PATH}/lib64/cmake" ${ASCDSL_CANN_MODULES})
if(ASC_FOUND)
    set(ASCDSL_LANGUAGES ASC CXX)
else()
    set(ASCDSL_LANGUAGES C CXX)
endif()

# What CANN 8.1's scripts cannot cope with, said before they fail obscurely.
function(ascdsl_check_legacy_build)
    if(NOT CMAKE_GENERATOR STREQUAL "Unix Makefiles")  # they read its link.txt
        message(FATAL_ERROR "This CANN cannot build with ${CMAKE_GENERATOR}. "
            "Configure a new build folder with -G \"Unix Makefiles\".")
    endif()
    foreach(folder "${CMAKE_CURRENT_BINARY_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}" "${ASCEND_CANN_PACKAGE_PATH}")
        if(folder MATCHES "[ \t]")  # they split commands at spaces
            message(FATAL_ERROR "This CANN cannot build with a space in a path: '${folder}'. Use another folder.")
        endif()
    endforeach()
endfunction()

# A shared library of the kernels in the files that follow its name. Whatever links to it can also call ACL.
# The kernels hold all their flags and barriers, and the vendor warns against a sync that its compiler repeats.
macro(ascdsl_add_kernels target)
    if(ASC_FOUND)
        set_source_files_properties(${ARGN} PROPERTIES LANGUAGE ASC)
        add_library(${target} SHARED ${ARGN})
        target_compile_options(${target} PRIVATE
            $<$<COMPILE_LANGUAGE:ASC>:--npu-arch=${CMAKE_ASC_ARCHITECTURES}>
            $<$<COMPILE_LANGUAGE:ASC>:--cce-auto-sync=off>)
    else()
        find_file(ASCDSL_ASCENDC_CMAKE ascendc.cmake NO_DEFAULT_PATH PATHS ${ASCDSL_CANN_MODULES})
        if(NOT ASCDSL_ASCENDC_CMAKE)
            message(FATAL_ERROR "${ASCEND_CANN_PACKAGE_PATH} has no Ascend C compiler. Install the CANN toolkit.")
        endif()
        ascdsl_check_legacy_build()
        # The name is pasted into a C identifier. An Ascend910B4-1 runs what is built for an Ascend910B4.
        string(REGEX REPLACE "-.*" "" SOC_VERSION "${SOC_VERSION}")
        include("${ASCDSL_ASCENDC_CMAKE}")
        ascendc_library(${target} SHARED ${ARGN})
        ascendc_compile_options(${target} PRIVATE --cce-auto-sync=off)  # it follows CANN's own options
        ascendc_include_directories(${target} PRIVATE "${ASCEND_CANN_PACKAGE_PATH}/include")
        set(CMAKE_SKIP_RPATH FALSE)  # which that file turns on
    endif()
    target_include_directories(${target} PUBLIC "${ASCEND_CANN_PACKAGE_PATH}/include")
    target_link_directories(${target} PUBLIC "${ASCEND_CANN_PACKAGE_PATH}/lib64")
    target_link_libraries(${target} PUBLIC ascendcl)
endmacro()
