cmake_minimum_required(VERSION 3.19)
project(midpoint C)

add_library(midpoint midpoint.c)
target_include_directories(midpoint PUBLIC .)
