cmake_minimum_required(VERSION 3.19)
project(app C)

include(upstream.cmake)  # one of the recipes in docs/how-to/own-build.md

add_executable(app main.c)
target_link_libraries(app midpoint)
