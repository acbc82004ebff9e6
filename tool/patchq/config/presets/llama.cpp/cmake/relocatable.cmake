# Keeps the build machine out of the libraries: its paths, and on request its C++ library.

# __FILE__ holds a source's path, which is absolute, or from the build folder if ccache has rewritten it.
foreach (folder IN ITEMS "${CMAKE_SOURCE_DIR}" "${ENGINE_SOURCE}")
    file(RELATIVE_PATH relative "${CMAKE_BINARY_DIR}" "${folder}")
    foreach (prefix IN ITEMS "${folder}" "${relative}")
        add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-fmacro-prefix-map=${prefix}/=>")
    endforeach()
endforeach()

# Otherwise each library keeps room for the build folder's path, and its build id follows that path.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)

option(PATCHQ_STATIC_LIBSTDCXX "Link libstdc++ into each library, as old systems lack a new compiler's" OFF)
if (PATCHQ_STATIC_LIBSTDCXX)
    # Hidden, so that it does not mix with the one that Python's other modules load. Exceptions still cross between
    # the libraries: they share libgcc_s, and libstdc++ compares types by name.
    add_link_options("$<$<LINK_LANGUAGE:CXX>:-static-libstdc++>" "LINKER:--exclude-libs,libstdc++.a")
    set(CMAKE_CUDA_IMPLICIT_LINK_LIBRARIES_EXCLUDE stdc++)
endif()
