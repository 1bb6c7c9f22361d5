# shellcheck shell=bash
# What the prepare scripts of the real applications share. Needs common.sh.
#
# An application is a folder under target/apps. `tree` holds its Debian packages, and `run` starts
# a command with `bin` and `lib` in the search paths. The ROCm stack's libraries come first.

# shellcheck source=scripts/lib/stacks.sh
source "$ROOT/scripts/lib/stacks.sh"

# open_app NAME STACK: sets $app to the application's folder, and fetches the stack that it runs on.
open_app() {
    mkdir -p "$TARGET/apps"
    app=$(realpath "$TARGET/apps")/$1
    stack=$2
    fetch_stack "$stack" >&2
}

# fill_app_once FUNCTION: has the function fill the emptied folder, unless it once got to its end.
fill_app_once() {
    [[ ! -e $app/complete ]] || return 0
    say "fetching into $app"
    rm -rf "$app"
    mkdir -p "$app/bin"
    "$1"
    touch "$app/complete"
}

# unpack_packages "SUITE..." PACKAGE...: with their dependencies.
unpack_packages() {
    open_suite_with "$app/tree" "$@"
    download_with_dependencies "$app/tree" "${@:2}"
    unpack_downloads "$app/tree"
}

# make_python_environment REQUIREMENT...: in the application's folder `python`.
make_python_environment() {
    locked system need_packages python3-venv
    python3 -m venv --clear "$app/python"
    "$app/python/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile "$@"
}

# write_script FILE: from stdin. A test that is running the old file keeps it.
write_script() {
    cat >"$1.new"
    chmod +x "$1.new"
    mv "$1.new" "$1"
}

# derive FILE SOURCE COMMAND...: makes FILE by `COMMAND... OUTPUT`, unless it is made from that text.
derive() {
    local made_from=$app/${2##*/}
    if [[ -e $1 ]] && cmp -s "$2" "$made_from"; then return; fi
    "${@:3}" "$1.new"
    mv "$1.new" "$1"
    cp "$2" "$made_from"
}

# write_launcher: writes `run` around the shell lines on stdin, in which $app is the folder.
write_launcher() {
    write_script "$app/run" <<TEXT
#!/bin/sh
# Runs a command with what the application needs. Written by scripts/lib/${0##*/}.
case \$#:\${LD_AUDIT:-} in
[1-9]*:*/rocm-$stack/*) ;;
*) echo "Usage: scripts/softgpu --rocm $stack --model -- \$0 COMMAND..." >&2 && exit 2 ;;
esac
app=\$(CDPATH='' cd "\${0%/*}" && pwd)
export PATH="\$app/bin:\$PATH"
export LD_LIBRARY_PATH="\$app/lib\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}"
$(cat)
exec "\$@"
TEXT
}
