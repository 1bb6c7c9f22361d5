# shellcheck shell=bash
# What every script needs: the checkout's folders, messages and Debian packages.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
TARGET=${CARGO_TARGET_DIR:-$ROOT/target}
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/hsatap

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
    say "$@"
    exit 2
}

have() { command -v "$1" >/dev/null; }

# locked NAME COMMAND...: runs the command while no other script holds the lock NAME.
locked() {
    mkdir -p "$CACHE"
    (
        flock 9
        "${@:2}"
    ) 9>"$CACHE/$1.lock"
}

can_be_root() { [[ $EUID == 0 ]] || have sudo; }

apt_get_as_root() {
    local sudo=(sudo)
    [[ $EUID != 0 ]] || sudo=()
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 "$@" >&2
}

# An unreachable third-party source must not stop us; a missing package is reported when we ask for it.
refresh_package_lists() {
    apt_get_as_root update || say "some package lists could not be refreshed"
}

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

# need_packages NAME...: installs those of the Debian packages that are missing.
need_packages() {
    local name missing=()
    if ! have apt-get; then
        say "no apt here; assuming that the equivalents of these Debian packages are installed: $*"
        return
    fi
    for name; do
        is_installed "$name" || missing+=("$name")
    done
    ((${#missing[@]})) || return 0
    can_be_root || die "packages are missing. As root, run: apt-get install ${missing[*]}"
    say "installing ${missing[*]}"
    refresh_package_lists
    apt_get_as_root install -y --no-install-recommends --no-upgrade "${missing[@]}" ||
        die "could not install the packages. As root, run: apt-get install ${missing[*]}"
}

# Debian 12's own Rust is too old for this project, so it comes from rustup.
need_rust() {
    local wanted found
    have cargo || PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$ROOT/Cargo.toml")
    have cargo || die "cargo is missing. Install Rust $wanted or later with rustup."
    read -r _ found _ < <(cargo --version)
    printf '%s\n' "$wanted" "$found" | sort --check=quiet --version-sort ||
        die "Rust $found is too old. Install $wanted or later with rustup."
    have cc || need_packages gcc libc6-dev
}

# build_release CARGO_ARGUMENT...
build_release() {
    need_rust
    cargo build --release --manifest-path "$ROOT/Cargo.toml" --target-dir "$TARGET" "$@" >&2
}

# The tool carries the library that users get. The package's other build of it would go unused.
build_tool() { build_release --locked --package hsatap --bin hsatap; }
