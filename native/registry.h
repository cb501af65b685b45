// The process-wide table of names. Safe on any thread, with or without the GIL.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "callee.h"

namespace wavekiln::registry {

// Null for an unknown name.
SharedCallee find(std::string_view name);

// Throws std::invalid_argument if the name is malformed or taken.
void add(const std::string &name, SharedCallee callee, bool override_existing);

bool remove(std::string_view name);

// In sorted order.
std::vector<std::string> names();

}  // namespace wavekiln::registry
