name: Deep model checking

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Check this shard of the deep tier
        run: >-
          cargo run --locked --release -- check --tier deep
          --shard ${{ matrix.shard }}/${{ strategy.job-total }} --junit check.xml
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: deep-junit-${{ matrix.shard }}
          path: check.xml
