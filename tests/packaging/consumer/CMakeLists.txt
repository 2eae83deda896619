# A project of someone else's, in the one language that LANGUAGE names.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES ${LANGUAGE})

if(KERNLET_CHECKOUT)
  add_subdirectory("${KERNLET_CHECKOUT}" kernlet)
else()
  find_package(kernlet 0.1 REQUIRED)
endif()

if(LANGUAGE STREQUAL C)
  add_executable(consumer main.c)
  set_target_properties(consumer PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
else()
  add_executable(consumer main.cc)
endif()
target_compile_options(consumer PRIVATE -Wall -Wextra -Wpedantic -Werror -fvisibility=hidden)
target_link_libraries(consumer PRIVATE kernlet::kernlet)
