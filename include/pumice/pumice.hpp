#pragma once

#include <pumice/boxes.hpp>
#include <pumice/device.hpp>
#include <pumice/dtype.hpp>
#include <pumice/error.hpp>
#include <pumice/hash_map.hpp>
#include <pumice/io.hpp>
#include <pumice/linalg.hpp>
#include <pumice/memory.hpp>
#include <pumice/model.hpp>
#include <pumice/ops.hpp>
#include <pumice/sparse.hpp>
#include <pumice/stream.hpp>
#include <pumice/survey.hpp>
#include <pumice/tensor.hpp>
#include <pumice/version.hpp>
#include <pumice/views.hpp>
