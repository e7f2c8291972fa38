#!/bin/sh
# shellcheck disable=SC2034,SC2154 # dracut sources this, and owns the variables.
# The discovery system's root is no device, which dracut would refuse.
if [ "$root" = overlay ]; then rootok=1; fi
