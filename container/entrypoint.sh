#!/bin/sh
# Runs a command as the owner of the working folder, without CAP_SYS_ADMIN, and able to use namespaces.
set -e
[ "$(id -u)" = 0 ] || exec "$@"

# Linux lets a user namespace mount /proc only if some mount of it has nothing mounted over it, and both Docker and
# NVIDIA's runtime cover parts of the container's. Without CAP_SYS_ADMIN this fails, and keval uses no namespaces.
mount -t proc proc "$(mktemp -d)" 2>/dev/null || true

exec setpriv --reuid "$(stat -c %u .)" --regid "$(stat -c %g .)" --clear-groups \
    --bounding-set -sys_admin --inh-caps -sys_admin "$@"
