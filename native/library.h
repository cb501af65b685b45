// A loaded shared library of packed functions.
#pragma once

#include <string>

#include "callee.h"

namespace wavekiln {

class Library {
public:
    explicit Library(nb::handle path);

    SharedCallee function(const std::string &symbol) const;

private:
    std::string path_;
    std::shared_ptr<void> handle_;
};

}  // namespace wavekiln
