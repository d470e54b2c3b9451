//===- Error.h - The runtime's exception ------------------------*- C++ -*-===//

#ifndef QUANT_OPT_RUNTIME_ERROR_H
#define QUANT_OPT_RUNTIME_ERROR_H

#include "quant-opt-c/Types.h"

#include <sstream>
#include <stdexcept>

namespace quant_opt::runtime {

class Error : public std::runtime_error {
public:
  /// The message is `parts`, printed one after the other.
  template <typename... Parts>
  explicit Error(QuantOptErrorKind kind, const Parts &...parts)
      : std::runtime_error(join(parts...)), kind(kind) {}

  QuantOptErrorKind getKind() const { return kind; }

private:
  template <typename... Parts>
  static std::string join(const Parts &...parts) {
    std::ostringstream text;
    (text << ... << parts);
    return text.str();
  }

  QuantOptErrorKind kind;
};

} // namespace quant_opt::runtime

#endif // QUANT_OPT_RUNTIME_ERROR_H
