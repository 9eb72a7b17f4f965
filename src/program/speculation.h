#pragma once

namespace minke {

// What guesses the tokens that a step then checks.
enum class Drafter {
  Ngram,  // the sequence's own earlier text
  Mtp,    // the draft pass, from the main pass's hidden states
  Model,  // the draft pass, which is a model of its own
};

// How an engine speculates with a program.
struct Speculation {
  Drafter drafter = Drafter::Ngram;
  int depth = 1;          // the most drafts that a step checks for one sequence
  bool backs_off = true;  // or always drafts to that depth
  int hidden_width = 0;   // the program's
  // For Ngram: how many of the last tokens must have occurred before, and how many are compared.
  int shortest_match = 1;
  int longest_match = 32;
};

}  // namespace minke
