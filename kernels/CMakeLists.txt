cmake_minimum_required(VERSION 3.25)

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(architectures "$ENV{CUDAARCHS}")
  if(NOT architectures)
    set(architectures 90a-real)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "GPU architectures, from 80 up")
endif()
set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")

# Older releases of CMake refuse a family target such as 100f while they test the compiler, and pass
# it on correctly afterwards.
if(CMAKE_CUDA_ARCHITECTURES MATCHES "[0-9]f")
  set(with_families "${CMAKE_CUDA_ARCHITECTURES}")
  string(REPLACE "f" "" CMAKE_CUDA_ARCHITECTURES "${with_families}")
endif()
project(mxfp8 VERSION 1.1.0 LANGUAGES CUDA)
if(with_families)
  set(CMAKE_CUDA_ARCHITECTURES "${with_families}")
endif()

option(MXFP8_PRIVATE_TEMPLATE_STUBS "Build with -static-global-template-stub=true" ON)
option(MXFP8_UNSAFE_EXTERNAL_UPDATER
       "UNSAFE: give update_tma_descriptors external linkage. A control for tests only" OFF)

include(../build/CudaLinkage.cmake)
include(cmake/ProbeTma.cmake)

file(GLOB units CONFIGURE_DEPENDS src/units/*.cu)
add_library(mxfp8 SHARED ${units} src/host/api.cu src/host/arguments.cu src/host/status.cu)
add_library(mxfp8::mxfp8 ALIAS mxfp8)
target_include_directories(mxfp8 PRIVATE src
                           PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/cmake/exports.map)
target_link_options(mxfp8 PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
set_target_properties(mxfp8 PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  CUDA_STANDARD 17
  CUDA_STANDARD_REQUIRED ON
  CUDA_RUNTIME_LIBRARY Static
  CUDA_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  LINK_DEPENDS ${exports})
linkcheck_private_template_stubs(mxfp8 ENABLED ${MXFP8_PRIVATE_TEMPLATE_STUBS})

mxfp8_probe_tma(with_tma)
if(with_tma)
  target_sources(mxfp8 PRIVATE src/host/driver.cu)
  target_compile_definitions(mxfp8 PRIVATE MXFP8_WITH_TMA)
endif()

if(MXFP8_UNSAFE_EXTERNAL_UPDATER)
  if(NOT with_tma)
    message(FATAL_ERROR "MXFP8_UNSAFE_EXTERNAL_UPDATER: this build has no TMA, so it has no updater")
  endif()
  message(WARNING "update_tma_descriptors has external linkage: do not ship this library")
  target_compile_definitions(mxfp8 PRIVATE MXFP8_UNSAFE_EXTERNAL_UPDATER)
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(mxfp8ConfigVersion.cmake COMPATIBILITY SameMajorVersion)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/mxfp8)
install(TARGETS mxfp8 EXPORT mxfp8 INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES include/mxfp8.h TYPE INCLUDE)
install(EXPORT mxfp8 NAMESPACE mxfp8:: FILE mxfp8Config.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/mxfp8ConfigVersion.cmake DESTINATION ${package_dir})
