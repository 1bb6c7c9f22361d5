# shellcheck shell=bash
# Unpacks packages of another Debian suite into a folder, with apt state of its own. Needs common.sh.

debian_address() {
    # shellcheck disable=SC2016 # apt fills in the field
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Created-By: Packages' | sed -n 1p
}

# private_apt TREE APT_GET_ARGUMENT...
private_apt() {
    local state=$1/apt
    apt-get -qq -c "$state/apt.conf" -o Acquire::Languages=none -o Acquire::Retries=3 \
        -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state" \
        -o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/none" \
        -o "Dir::Etc::PreferencesParts=$state/none" -o "APT::Sandbox::User=$(id -un)" "${@:2}"
}

# open_suite TREE SUITE: makes private_apt take its packages from this suite.
open_suite() {
    local state=$1/apt suites=("$2") address suite
    have apt-get || die "this stack comes from Debian's archive and needs apt"
    if [[ -z $(debian_address) ]] && can_be_root; then
        refresh_package_lists
    fi
    address=$(debian_address)
    [[ $address ]] || die "apt knows no Debian archive. Add one to its sources and run: apt-get update"

    # experimental holds only what differs from sid.
    [[ $2 != experimental ]] || suites+=(sid)
    mkdir -p "$state"/{lists/partial,archives/partial,none}
    : >"$state/status"
    for suite in "${suites[@]}"; do
        echo "deb [arch=amd64 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $address $suite main"
    done >"$state/sources.list"
    # The machine's settings stay (proxies, mirrors), but not its hooks, which act on its own state.
    printf '#clear %s;\n' APT::Update::{Pre-Invoke,Post-Invoke,Post-Invoke-Success} \
        Acquire::IndexTargets::deb::DEP-11 APT::Default-Release >"$state/apt.conf"
    private_apt "$1" update --error-on=any
    echo "APT::Default-Release \"$2\";" >>"$state/apt.conf"
}

# open_suite_with TREE "SUITE..." PACKAGE[=VERSION_PATTERN]...
# Opens the first of the suites that has all the packages in these versions.
open_suite_with() {
    local suite
    for suite in $2; do
        open_suite "$1" "$suite"
        private_apt "$1" install --simulate --no-install-recommends "${@:3}" >/dev/null && return
        say "Debian's $suite cannot supply ${1##*/}"
    done
    die "${1##*/} is no longer in Debian's ${2// / or }. It needs: ${*:3}. See debian_recipe in scripts/lib/stacks.sh."
}

# download_with_dependencies TREE PACKAGE...
download_with_dependencies() { private_apt "$1" install -y --download-only --no-install-recommends "${@:2}"; }

# download_alone TREE PACKAGE...
download_alone() { (cd "$1/apt/archives" && private_apt "$1" download "${@:2}"); }

# unpack_downloads TREE
unpack_downloads() {
    local archive
    for archive in "$1"/apt/archives/*.deb; do
        dpkg-deb -x "$archive" "$1"
    done
    rm -r "$1/apt"
}
