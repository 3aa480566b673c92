# Run at the end of an installation whose libraries came from a conda environment: copies them and
# their licences in, so that it needs that environment no longer. install.cmake sets the variables.

cmake_policy(VERSION 3.25)

get_filename_component(prefix "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}" ABSOLUTE)
set(bundle "${prefix}/lib/pumice")
set(licences "${prefix}/share/doc/pumice/licenses")
file(REMOVE_RECURSE "${bundle}")
file(MAKE_DIRECTORY "${bundle}" "${licences}")

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Copies what `binary` needs from the environment, and what that needs in turn.
function(bundle_needs binary)
  execute_process(COMMAND "${patchelf}" --print-needed "${binary}" OUTPUT_VARIABLE needs
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "\n" ";" needs "${needs}")
  set(renames "")
  foreach(name IN LISTS needs)
    set(source "${environment}/lib/${name}")
    if(name MATCHES "^lib(stdc\\+\\+|gcc_s)\\." OR NOT EXISTS "${source}")
      continue()
    elseif(name STREQUAL libgomp.so.1)
      # GNU's, as PyTorch has, and under the same name: whichever loads first then serves both.
      set(source "${environment}/lib/libgomp.so")
      set(new_name ${name})
    else()
      # A name of its own, so that no other copy in the process takes its place, or the reverse.
      file(SHA256 "${source}" hash)
      string(SUBSTRING ${hash} 0 8 hash)
      string(REPLACE .so -${hash}.so new_name ${name})
      list(APPEND renames --replace-needed ${name} ${new_name})
    endif()

    set(copy "${bundle}/${new_name}")
    if(NOT EXISTS "${copy}")
      message(STATUS "Bundling: ${copy}")
      file(REAL_PATH "${source}" source)
      run("${strip}" --strip-unneeded -o "${copy}" "${source}")
      run("${patchelf}" --set-soname ${new_name} "${copy}")
      run("${patchelf}" --set-rpath "$ORIGIN" "${copy}")
      cmake_path(GET source FILENAME file_name)
      set_property(GLOBAL APPEND PROPERTY bundled_files lib/${file_name})
      bundle_needs("${copy}")
    endif()
  endforeach()
  if(renames)
    run("${patchelf}" ${renames} "${binary}")
  endif()
endfunction()

function(set_search_path file search_path)
  if(EXISTS "${prefix}/${file}")
    run("${patchelf}" --set-rpath "${search_path}" "${prefix}/${file}")
  endif()
endfunction()

# Copies the licence texts of the conda package that `record` describes, and adds it to the notice.
function(credit_package record)
  foreach(key name version license url extracted_package_dir)
    string(JSON ${key} ERROR_VARIABLE ignored GET "${record}" ${key})
  endforeach()
  set(folder "${extracted_package_dir}")
  file(GLOB texts "${folder}/info/licenses/*" "${folder}/share/licenses/*/*")
  if(NOT texts)
    message(WARNING "The licence of ${name} is no longer in the conda tool's cache. "
                               "Make the environment anew before passing this on.")
  endif()
  file(COPY ${texts} DESTINATION "${licences}/${name}")
  # A URL may hold a user's token or name a private mirror.
  cmake_path(GET url FILENAME package)
  file(APPEND "${licences}/README.md" "| ${name} ${version} | ${license} | `${package}` |\n")
endfunction()

function(credit_packages files)
  file(COPY_FILE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/third-party.md" "${licences}/README.md")
  file(GLOB records "${environment}/conda-meta/*.json")
  foreach(path IN LISTS records)
    file(READ "${path}" record)
    foreach(file IN LISTS files)
      string(FIND "${record}" "\"${file}\"" position)
      if(position GREATER -1)
        credit_package("${record}")
        break()
      endif()
    endforeach()
  endforeach()
  # GCC's packages carry only their exception to this.
  if(EXISTS /usr/share/common-licenses/GPL-3)
    file(COPY /usr/share/common-licenses/GPL-3 DESTINATION "${licences}")
  endif()
endfunction()

# CMake may find the library up to date from an earlier installation, with its needs renamed.
file(REMOVE "${prefix}/lib/libpumice.so")
file(COPY_FILE "${built_library}" "${prefix}/lib/libpumice.so")
if(CMAKE_INSTALL_DO_STRIP)
  run("${strip}" --strip-unneeded "${prefix}/lib/libpumice.so")
endif()
bundle_needs("${prefix}/lib/libpumice.so")
set_search_path(lib/libpumice.so "$ORIGIN/pumice")
set_search_path(bin/pumice "$ORIGIN/../lib")
set_search_path(lib/libpumice_sycl.so "${sycl_search_path}")

get_property(files GLOBAL PROPERTY bundled_files)
list(APPEND files include/CLI/CLI.hpp include/dlpack/dlpack.h include/fast_float/fast_float.h
     include/nlohmann/json.hpp include/utf8.h)
credit_packages("${files}")
