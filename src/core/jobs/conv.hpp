#pragma once

namespace pumice::detail {

struct ConvVariant {};

}  // namespace pumice::detail
