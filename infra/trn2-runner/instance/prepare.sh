#!/bin/bash
# Runs as root on every boot, so a first boot that failed is made up for on the next.
set -euo pipefail

if ! id "$JOB_USER" >/dev/null 2>&1; then
    # An upgrade would move the kernel and the driver under the baseline, and disturb timings while it ran.
    systemctl mask --now apt-daily.timer apt-daily-upgrade.timer
    apt-get -o DPkg::Lock::Timeout=600 update -qq
    DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l apt-get -o DPkg::Lock::Timeout=600 install -qq \
        git iptables libarchive13t64 libicu-dev python3-boto3 python3-requests python3-venv
    # The image may be of an earlier patch release than the pinned one. A later release is left as it is.
    for pin in $NEURON_PACKAGES; do
        installed=$(dpkg-query --show --showformat='${Version}' "${pin%=*}" || true)
        if dpkg --compare-versions "${installed:-0}" lt "${pin#*=}"; then
            DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l apt-get -o DPkg::Lock::Timeout=600 install -qq \
                --allow-change-held-packages "$pin*"
            [[ $pin != aws-neuronx-dkms=* ]] || { modprobe --remove neuron && modprobe neuron; }
        fi
    done
    useradd --create-home --home-dir "$JOB_HOME" "$JOB_USER"
fi

# The instance's role can read the GitHub token, so jobs are kept from the service that hands the role out.
iptables --insert OUTPUT --destination 169.254.169.254 --match owner --uid-owner "$JOB_USER" --jump REJECT
