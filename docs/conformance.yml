# Copy this to .github/workflows/ in your node's repository, and set the three values under `env`.
name: Conformance

on: [push, pull_request]

permissions:
  contents: read

env:
  TAGRING_REPOSITORY: OWNER/tagring
  TAGRING_VERSION: v0.2.0
  ADAPTER: ./my-adapter

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      # Build your node here.
      - name: Download tagring
        working-directory: ${{ runner.temp }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release download "$TAGRING_VERSION" --repo "$TAGRING_REPOSITORY" \
            --pattern tagring-x86_64-linux.tar.gz --pattern SHA256SUMS
          sha256sum --check --ignore-missing SHA256SUMS
          tar -xzf tagring-x86_64-linux.tar.gz tagring
      - name: Run the suite
        run: |
          touch known-failures.txt
          "$RUNNER_TEMP/tagring" test --adapter "$ADAPTER" --known-failures known-failures.txt \
            --junit conformance.xml --html conformance.html
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: conformance
          path: |
            conformance.xml
            conformance.html
