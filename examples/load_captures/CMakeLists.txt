# A C++ program that loads captures as it runs. It plays raw float32 sound from standard input,
# through each capture in turn, to standard output:
#
#   cmake -S examples/load_captures -B build/load_captures
#   cmake --build build/load_captures --parallel
#   build/load_captures/load_captures pedal.nam plexi.nam < dry.f32 > wet.f32
cmake_minimum_required(VERSION 3.13)
project(load_captures C CXX)

set(PLAYER_FLAGS "" CACHE STRING "More arguments for `wavekiln player`")
set(WAVEKILN "wavekiln" CACHE STRING "The command that writes the player")

# A project that commits its player needs only the last four lines.
set(player "${CMAKE_CURRENT_BINARY_DIR}/amps")
execute_process(
    COMMAND ${WAVEKILN} player -o "${player}" --name amps ${PLAYER_FLAGS}
    RESULT_VARIABLE status)
if(NOT status EQUAL 0)
    message(FATAL_ERROR "cannot write the player: ${status}")
endif()

add_subdirectory("${player}" amps-build)
add_executable(load_captures load_captures.cpp)
target_compile_features(load_captures PRIVATE cxx_std_17)
target_link_libraries(load_captures amps)
