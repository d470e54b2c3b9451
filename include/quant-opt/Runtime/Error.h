//===- Error.h - The runtime's exception ------------------------*- C++ -*-===//

#ifndef QUANT_OPT_RUNTIME_ERROR_H
#define QUANT_OPT_RUNTIME_ERROR_H

#include "quant-opt-c/Types.h"

#include <cstdio>
#include <sstream>
#include <stdexcept>

namespace quant_opt::runtime {

/// `parts`, printed one after the other.
template <typename... Parts>
std::string concatenate(const Parts &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

/// For what the work goes on without: a line on standard error.
template <typename... Parts>
void warn(const Parts &...parts) {
  std::fputs(concatenate("warning: ", parts..., '\n').c_str(), stderr);
}

class Error : public std::runtime_error {
public:
  template <typename... Parts>
  explicit Error(QuantOptErrorKind kind, const Parts &...parts)
      : std::runtime_error(concatenate(parts...)), kind(kind) {}

  QuantOptErrorKind getKind() const { return kind; }

private:
  QuantOptErrorKind kind;
};

} // namespace quant_opt::runtime

#endif // QUANT_OPT_RUNTIME_ERROR_H
