# Sourced by the scripts that try patchq on other systems. They are made by debootstrap, and kept in $systems.

systems=${PATCHQ_SYSTEMS:-${TMPDIR:-/tmp}/patchq-systems}

require_programs() {
    local packages=$1 program
    shift
    for program; do
        if ! command -v "$program" >/dev/null; then
            echo "error: $program is not on PATH. On Debian: apt-get install $packages" >&2
            exit 3
        fi
    done
}

# make_system NAME SUITE [DEBOOTSTRAP OPTION...]. DEBIAN_MIRROR chooses the mirror.
make_system() {
    local root=$systems/$1 suite=$2 file
    shift 2
    [ ! -e "$root.made" ] || return 0
    require_programs debootstrap debootstrap
    rm -rf --one-file-system "$root"
    mkdir -p "$root"
    echo "Making Debian $suite in $root (log: $root.log)" >&2
    debootstrap --variant=minbase "$@" "$suite" "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >"$root.log" 2>&1 || return
    # The system reaches the network as this machine does.
    for file in /etc/resolv.conf /etc/hosts /etc/ssl/certs/ca-certificates.crt /etc/pip.conf; do
        [ ! -e "$file" ] || install -D -m 644 "$file" "$root$file"
    done
    touch "$root.made"
}

# in_system NAME COMMAND: runs a shell command there. Its mounts are private, and go when it ends.
in_system() {
    local variables
    mapfile -t variables < <(env | grep -iE '^(https?_proxy|no_proxy|PIP_INDEX_URL)=')
    # shellcheck disable=SC2016
    unshare --mount sh -ec 'mount --rbind /proc "$0/proc"; mount --rbind /dev "$0/dev"; exec chroot "$0" "$@"' \
        "$systems/$1" /usr/bin/env -i HOME=/root PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin LANG=C.UTF-8 \
        SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt "${variables[@]}" bash -euo pipefail -c "$2"
}

# clone_into NAME FOLDER: a new clone of this repository's HEAD, at that path in the system.
clone_into() {
    rm -rf --one-file-system "${systems:?}/$1$2"
    git clone --quiet --no-hardlinks . "$systems/$1$2"
}
