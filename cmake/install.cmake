include(GNUInstallDirs)

install(TARGETS minke)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(FILES packaging/minke.service DESTINATION lib/systemd/system)

# minke_install_completion(SHELL PATH): the binary writes the script from its flag table.
function(minke_install_completion shell path)
  set(script ${PROJECT_BINARY_DIR}/minke.${shell})
  cmake_path(GET path PARENT_PATH folder)
  cmake_path(GET path FILENAME name)
  install(CODE "execute_process(COMMAND [[$<TARGET_FILE:minke>]] completion ${shell} OUTPUT_FILE [[${script}]]
                                COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${script} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder} RENAME ${name})
endfunction()

minke_install_completion(bash bash-completion/completions/minke)
minke_install_completion(zsh zsh/site-functions/_minke)
minke_install_completion(fish fish/vendor_completions.d/minke.fish)

# Only packaging/archive.sh asks for this, once it has put the libraries there.
install(CODE [[file(RPATH_SET FILE "${CMAKE_INSTALL_PREFIX}/bin/minke" NEW_RPATH "$ORIGIN/../lib/minke")]]
        COMPONENT relocate EXCLUDE_FROM_ALL)
