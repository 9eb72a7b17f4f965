#pragma once

#include <span>
#include <vector>

#include "program/ops.h"
#include "program/step.h"

// Choosing experts, keys and tokens, by sorting.
namespace minke::reference {

std::vector<double> softmax(std::vector<double> scores);

// A row of op::Route's output.
std::vector<float> route(const op::Routing& routing, std::span<const float> logits, std::span<const float> bias);

// A row of op::ChooseKeys's output, if there are more than `count` ratings.
std::vector<float> choose_keys(std::vector<double> ratings, int count);

void sample(std::vector<float> logits, int position, Output& output);

}  // namespace minke::reference
