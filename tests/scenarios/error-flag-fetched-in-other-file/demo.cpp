#include "../harness.h"

API Outcome run_log();

int main() {
  expect("run_log", run_log(), 2);
  return all_correct();
}
