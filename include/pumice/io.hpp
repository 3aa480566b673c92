#pragma once

#include <pumice/io/archives.hpp>
#include <pumice/io/formats.hpp>
#include <pumice/io/labelling.hpp>
#include <pumice/io/output_file.hpp>
#include <pumice/io/picture.hpp>
#include <pumice/io/point_cloud.hpp>
