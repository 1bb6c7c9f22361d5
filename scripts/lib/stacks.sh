# shellcheck shell=bash
# The ROCm stacks that run on the software GPU: how each is fetched and entered. Needs common.sh.
#
# A fetched stack is a folder in the cache. It counts only once it holds the file `complete`,
# so an interrupted fetch starts again, and a lock keeps two fetches apart.

# shellcheck source=scripts/lib/unpack-debian.sh
source "$ROOT/scripts/lib/unpack-debian.sh"

STACK_CHOICES="system, 5.2, 6.1, 6.3, 6.4 or 7.2"

# debian_recipe VERSION: prints the suites to look in, a colon, and the packages with their versions.
# Packages move from experimental to sid to forky, and newer releases replace them there.
debian_recipe() {
    case $1 in
    6.1) echo "trixie: libhsa-runtime64-1=6.1.* libamdhip64-5=5.7.* rocm-opencl-icd=5.7.*" ;;
    6.4) echo "forky sid: libhsa-runtime64-1=6.4.* libamdhip64-6=6.4.* rocm-opencl-icd=6.4.*" ;;
    7.2) echo "experimental sid forky: libhsa-runtime64-1=7.2.* libamdhip64-7=7.2.* rocm-opencl-icd=7.2.*" ;;
    *) return 1 ;;
    esac
}

# Whether the stack is an unpacked Debian tree, with a C library and a loader of its own.
is_unpacked() { debian_recipe "$1" >/dev/null; }

tree_of() { echo "$CACHE/rocm-$1"; }
libraries_of() { echo "$CACHE/rocm-$1/usr/lib/x86_64-linux-gnu"; }
loader_of() { echo "$CACHE/rocm-$1/usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2"; }

has_amd_gpu() { [[ -r /dev/kfd && -w /dev/kfd ]]; }

has_debian_rocm_5_2() {
    is_installed libhsa-runtime64-1 && [[ $(dpkg-query -W -f '${Version}' libhsa-runtime64-1) == 5.2* ]]
}

has_rocm_folder() { [[ -d ${ROCM_PATH:-/opt/rocm}/lib ]]; }

# The machine's own ROCm. A machine without one gets its distribution's.
fetch_system() {
    if has_rocm_folder; then
        PATH=${ROCM_PATH:-/opt/rocm}/bin:$PATH
    elif have apt-get && { ! have hipcc || is_installed hipcc; }; then
        # Adds what is missing and upgrades nothing.
        locked system need_packages hipcc libamdhip64-dev libhsa-runtime-dev rocminfo
    fi
    have hipcc || die "hipcc is missing. Install your ROCm's HIP compiler, or set ROCM_PATH."
}

# Later HIPs keep HIP 5's versioned symbols, so one build of a program runs on every stack.
link_as_hip_5() {
    local hip=("$1"/libamdhip64.so.?)
    [[ -e $1/libamdhip64.so.5 ]] || ln -s "${hip[0]##*/}" "$1/libamdhip64.so.5"
}

# fill_from_debian VERSION TREE
fill_from_debian() {
    local recipe packages
    recipe=$(debian_recipe "$1")
    read -ra packages <<<"${recipe#*:} libroctx64-4 ocl-icd-libopencl1 rocminfo"
    open_suite_with "$2" "${recipe%%:*}" "${packages[@]}"
    download_with_dependencies "$2" "${packages[@]}"
    if [[ $1 == 7.2 ]]; then
        # rocrtst must match this very build of ROCr. It also depends on a library that Debian lacks.
        download_with_dependencies "$2" libhwloc15
        download_alone "$2" 'libhsa-runtime64-tests=7.2.*'
    fi
    unpack_downloads "$2"
    link_as_hip_5 "$(libraries_of "$1")"
    # LLVM's own search path, $ORIGIN/../lib, overrides that of a program linked for this tree.
    ln -s x86_64-linux-gnu "$2/usr/lib/lib"
    # Only this one may shadow the machine's programs.
    mkdir -p "$2/tools"
    ln -s ../usr/bin/rocminfo "$2/tools/"
}

conda_client() { type -P micromamba || type -P mamba || type -P conda; }

# fill_from_conda VERSION TREE
fill_from_conda() {
    local client
    client=$(conda_client) || die "ROCm $1 comes from conda-forge. Install micromamba, mamba or conda."
    "$client" create --quiet --yes --prefix "$2" --override-channels --channel conda-forge \
        "hip-runtime-amd=$1" "rocr-runtime=$1"
    link_as_hip_5 "$2/lib"
}

can_fetch_6_3() { [[ -e $(tree_of 6.3)/complete ]] || conda_client >/dev/null; }

# fill_once VERSION FUNCTION
fill_once() {
    local tree
    tree=$(tree_of "$1")
    [[ ! -e $tree/complete ]] || return 0
    say "fetching ROCm $1 into $tree"
    rm -rf "$tree"
    "$2" "$1" "$tree" >&2
    touch "$tree/complete"
}

# build_helper NAME LIBRARY CC_ARGUMENT...: compiles scripts/lib/NAME.c, unless LIBRARY is built from that text.
build_helper() {
    local source=$ROOT/scripts/lib/$1.c built_from=${2%/*}/$1.c
    ! cmp -s "$source" "$built_from" || return 0
    have cc || need_packages gcc libc6-dev
    cc -O1 -Wall -Werror -shared -fPIC -o "$2.new" "$source" "${@:3}"
    mv "$2.new" "$2"
    cp "$source" "$built_from"
}

fetch_unpacked() {
    local tree
    tree=$(tree_of "$1")
    fill_once "$1" fill_from_debian
    # hipGetProcAddress opens HIP by this name, which Debian leaves to the development package.
    [[ -e $(libraries_of "$1")/libamdhip64.so ]] || ln -s libamdhip64.so.5 "$(libraries_of "$1")/libamdhip64.so"
    build_helper loader-identity "$tree/loader-identity.so"
    build_helper loader-switch "$tree/loader-switch.so" -nostdlib -ffreestanding -fno-stack-protector \
        "-DLOADER=\"$(realpath "$(loader_of "$1")")\"" "-DLIBRARIES=\"$(libraries_of "$1")\"" \
        "-DIDENTITY=\"$tree/loader-identity.so\""
}

# fetch_stack VERSION
fetch_stack() {
    case $1 in
    system) fetch_system ;;
    5.2)
        fetch_system
        if has_rocm_folder || ! has_debian_rocm_5_2; then
            die "this machine's ROCm is not Debian 12's 5.2, and stays as it is. Use --rocm system."
        fi
        ;;
    6.3) locked rocm-6.3 fill_once 6.3 fill_from_conda ;;
    *)
        is_unpacked "$1" || die "there is no ROCm stack '$1'. Choose $STACK_CHOICES."
        locked "rocm-$1" fetch_unpacked "$1"
        ;;
    esac
}

# enter_stack VERSION: sets the variables that give a command and its children this stack.
enter_stack() {
    local tree
    tree=$(tree_of "$1")
    if is_unpacked "$1"; then
        export LD_AUDIT=$tree/loader-switch.so
        export OCL_ICD_VENDORS=$tree/etc/OpenCL/vendors
        PATH=$tree/tools:$PATH
    elif [[ $1 == 6.3 ]]; then
        export LD_LIBRARY_PATH=$tree/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    fi
}
