name: Model checking and conformance

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Check every model of the ci tier
        run: cargo run --locked --release -- check --tier ci --junit check.xml
      - name: Run the suite on the reference node
        run: cargo run --locked --release -- test --junit test.xml
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: junit
          path: "*.xml"
