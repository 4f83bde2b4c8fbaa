#include "../harness.h"

API Outcome run_draw();

int main() {
  expect("run_draw", run_draw(), 48271);
  return all_correct();
}
