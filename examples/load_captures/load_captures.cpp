// Plays sound through the captures that the command line names, and evens out the last one's
// loudness. CMakeLists.txt says how to build it.
#include <array>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "amps.h"

constexpr double sample_rate = 48000;
constexpr double wanted_loudness = -18;

using Capture = std::unique_ptr<amps_t, decltype(&amps_close)>;

// A plug-in does this on a worker thread, and then hands the result to its audio thread.
static Capture load(const std::string &path) {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw std::runtime_error(path + ": cannot read it");
    const std::string bytes(std::istreambuf_iterator<char>(file), {});

    amps_t *opened;
    amps_problem_t problem;
    if (amps_open_with(&opened, bytes.data(), bytes.size(), nullptr, &problem) != WK_OK)
        throw std::runtime_error(path + ": " + problem.text);
    Capture capture(opened, amps_close);

    const amps_info_t &info = *amps_info(opened);
    if (info.sample_rate != 0 && info.sample_rate != sample_rate)
        throw std::runtime_error(path + ": it is not made for 48 kHz, and this program does not resample");
    std::fprintf(stderr, "%s: %s for %s\n", path.c_str(), info.is_compiled ? "compiled code" : "general kernels", info.target);
    return capture;
}

static float evening_gain(const Capture &capture) {
    const amps_level_t loudness = amps_info(capture.get())->loudness;
    return loudness.is_stated ? static_cast<float>(std::pow(10, (wanted_loudness - loudness.decibels) / 20)) : 1;
}

int main(int count, char **words) try {
    if (count < 2) throw std::runtime_error("usage: load_captures CAPTURE.nam... < dry.f32 > wet.f32");
    std::vector<Capture> captures;
    for (int i = 1; i < count; i++) captures.push_back(load(words[i]));
    const float gain = evening_gain(captures.back());

    std::array<float, 256> block;
    while (const size_t frames = std::fread(block.data(), sizeof(float), block.size(), stdin)) {
        for (const Capture &capture : captures) amps_process(capture.get(), block.data(), block.data(), frames);
        for (size_t i = 0; i < frames; i++) block[i] *= gain;
        if (std::fwrite(block.data(), sizeof(float), frames, stdout) != frames) throw std::runtime_error("cannot write the sound");
    }
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
