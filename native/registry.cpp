#include "registry.h"

#include <map>
#include <mutex>

namespace wavekiln::registry {
namespace {

// Destroying a callee may take the GIL and run Python, so none is destroyed under the mutex, and
// the table is never destroyed at all.
std::mutex mutex;
auto &table = *new std::map<std::string, SharedCallee, std::less<>>;

bool is_dotted_name(const std::string &name) {
    return ("." + name + ".").find("..") == name.npos && name.find('\0') == name.npos;
}

}  // namespace

SharedCallee find(std::string_view name) {
    std::lock_guard lock(mutex);
    const auto entry = table.find(name);
    return entry == table.end() ? nullptr : entry->second;
}

void add(const std::string &name, SharedCallee callee, bool override_existing) {
    if (!is_dotted_name(name))
        throw std::invalid_argument("expected a dotted name such as 'ops.clip', got '" + name + "'");
    std::lock_guard lock(mutex);
    SharedCallee &slot = table[name];
    if (slot && !override_existing)
        throw std::invalid_argument("'" + name + "' is already registered; override it or pick another name");
    slot.swap(callee);
}

bool remove(std::string_view name) {
    SharedCallee removed;
    std::lock_guard lock(mutex);
    const auto entry = table.find(name);
    if (entry == table.end()) return false;
    removed.swap(entry->second);
    table.erase(entry);
    return true;
}

std::vector<std::string> names() {
    std::vector<std::string> names;
    std::lock_guard lock(mutex);
    for (const auto &entry : table) names.push_back(entry.first);
    return names;
}

}  // namespace wavekiln::registry
