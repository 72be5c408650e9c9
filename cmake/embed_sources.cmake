# Device code is compiled at run time, so programs carry its text.

# afc_embed(<list> <glob>) adds to <list> a source for each file that matches. The file
# <folder>/.../<name>.<ext> becomes the string embedded_<folder>_<name>.
function(afc_embed list glob)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/embed.cmake)
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${glob})
  foreach(file IN LISTS files)
    string(REGEX REPLACE "^([^/]+).*/([^/.]+)[^/]*$" "embedded_\\1_\\2" symbol ${file})
    add_custom_command(OUTPUT ${symbol}.c DEPENDS ${file} ${script} VERBATIM
      COMMAND ${CMAKE_COMMAND} -Dfile=${CMAKE_CURRENT_SOURCE_DIR}/${file} -Dsymbol=${symbol} -P ${script})
    list(APPEND ${list} ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
  endforeach()
  set(${list} ${${list}} PARENT_SCOPE)
endfunction()
