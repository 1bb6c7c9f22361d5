# shellcheck shell=bash
# The ROCm stacks that run on the software GPU: how each is fetched and entered. Needs common.sh.
#
# A fetched stack is a folder in the cache. It counts only once it holds the file `complete`,
# so an interrupted fetch starts again, and a lock keeps two fetches apart.

TREE_6_1=$CACHE/rocm-6.1
LIBS_6_1=$TREE_6_1/usr/lib/x86_64-linux-gnu
LOADER_6_1=$LIBS_6_1/ld-linux-x86-64.so.2
TREE_6_3=$CACHE/rocm-6.3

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

debian_address() {
    # shellcheck disable=SC2016 # apt fills in the field
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Created-By: Packages' | sed -n 1p
}

# unpack_debian SUITE TREE PACKAGE...: unpacks packages and all they need, with apt state of its own.
unpack_debian() {
    local suite=$1 tree=$2 state=$2/apt address archive
    have apt-get || die "this stack comes from Debian's archive and needs apt"
    if [[ -z $(debian_address) ]] && can_be_root; then
        refresh_package_lists
    fi
    address=$(debian_address)
    [[ $address ]] || die "apt knows no Debian archive. Add one to its sources and run: apt-get update"
    mkdir -p "$state"/{lists/partial,archives/partial,none}
    : >"$state/status"
    echo "deb [arch=amd64 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $address $suite main" \
        >"$state/sources.list"
    # The machine's settings stay (proxies, mirrors), but not its hooks, which act on its own state.
    printf '#clear %s;\n' APT::Update::{Pre-Invoke,Post-Invoke,Post-Invoke-Success} \
        Acquire::IndexTargets::deb::DEP-11 APT::Default-Release >"$state/apt.conf"
    local apt=(apt-get -qq -c "$state/apt.conf" -o Acquire::Languages=none -o Acquire::Retries=3
        -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
        -o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/none"
        -o "Dir::Etc::PreferencesParts=$state/none" -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update --error-on=any
    "${apt[@]}" install -y --download-only --no-install-recommends "${@:3}"
    for archive in "$state"/archives/*.deb; do
        dpkg-deb -x "$archive" "$tree"
    done
    rm -r "$state"
}

fill_6_1() {
    unpack_debian trixie "$1" libamdhip64-5 rocm-opencl-icd ocl-icd-libopencl1 rocminfo
    # Only this one may shadow the machine's programs.
    mkdir -p "$1/tools"
    ln -s ../usr/bin/rocminfo "$1/tools/"
}

conda_client() { type -P micromamba || type -P mamba || type -P conda; }

fill_6_3() {
    local client
    client=$(conda_client) || die "ROCm 6.3 comes from conda-forge. Install micromamba, mamba or conda."
    "$client" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge \
        'hip-runtime-amd=6.3' 'rocr-runtime=6.3'
    # HIP 6 keeps HIP 5's versioned symbols, so one build of a program runs on every stack.
    ln -s libamdhip64.so.6 "$1/lib/libamdhip64.so.5"
}

can_fetch_6_3() { [[ -e $TREE_6_3/complete ]] || conda_client >/dev/null; }

# fill_once TREE FUNCTION
fill_once() {
    [[ ! -e $1/complete ]] || return 0
    say "fetching ${1##*/} into $1"
    rm -rf "$1"
    "$2" "$1" >&2
    touch "$1/complete"
}

# build_loader_helper NAME CC_ARGUMENT...: compiles scripts/lib/NAME.c into the tree, unless it is there.
build_loader_helper() {
    local source=$ROOT/scripts/lib/$1.c
    ! cmp -s "$source" "$TREE_6_1/$1.c" || return 0
    have cc || need_packages gcc libc6-dev
    cc -O1 -Wall -Werror -shared -fPIC -o "$TREE_6_1/$1.new" "$source" "${@:2}"
    mv "$TREE_6_1/$1.new" "$TREE_6_1/$1.so"
    cp "$source" "$TREE_6_1/$1.c"
}

fetch_6_1() {
    fill_once "$TREE_6_1" fill_6_1
    build_loader_helper loader-identity
    build_loader_helper loader-switch -nostdlib -ffreestanding -fno-stack-protector \
        "-DLOADER=\"$(realpath "$LOADER_6_1")\"" "-DLIBRARIES=\"$LIBS_6_1\"" \
        "-DIDENTITY=\"$TREE_6_1/loader-identity.so\""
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
    6.1) locked rocm-6.1 fetch_6_1 ;;
    6.3) locked rocm-6.3 fill_once "$TREE_6_3" fill_6_3 ;;
    *) die "there is no ROCm stack '$1'. Choose system, 5.2, 6.1 or 6.3." ;;
    esac
}

# enter_stack VERSION: sets the variables that give a command and its children this stack.
enter_stack() {
    case $1 in
    6.1)
        export LD_AUDIT=$TREE_6_1/loader-switch.so
        export OCL_ICD_VENDORS=$TREE_6_1/etc/OpenCL/vendors
        PATH=$TREE_6_1/tools:$PATH
        ;;
    6.3) export LD_LIBRARY_PATH=$TREE_6_3/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} ;;
    esac
}
