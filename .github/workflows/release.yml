name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ${{ matrix.os }}
    container: ${{ matrix.container }}
    timeout-minutes: 45
    strategy:
      matrix:
        include:
          # Debian 11 gives binaries that run wherever glibc is 2.31 or later.
          - { os: ubuntu-24.04, container: "rust:1.95-bullseye", name: x86_64-linux }
          - { os: ubuntu-24.04-arm, container: "rust:1.95-bullseye", name: aarch64-linux }
          - { os: macos-latest, container: "", name: aarch64-macos }
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Build, and pass the suite
        run: cargo run --locked --release -- test
      - name: Check that the tag is the version
        run: test "$(target/release/tagring --version)" = "tagring ${GITHUB_REF_NAME#v}"
      - name: Pack the binary
        run: |
          mkdir dist
          tar -czf dist/tagring-${{ matrix.name }}.tar.gz LICENSE-MIT LICENSE-APACHE \
            -C spec LICENSE-UNICODE -C ../target/release tagring
      - name: Pack the vectors
        if: matrix.name == 'x86_64-linux'
        run: |
          target/release/tagring vectors export tagring-vectors
          tar -czf dist/tagring-vectors.tar.gz tagring-vectors
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.name }}
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - name: Publish the files with their sums
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum -- *.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag \
            --notes "CHANGELOG.md lists the changes." ./*.tar.gz SHA256SUMS
