#!/bin/sh
# Deletes cloud-init's copies of the user data, which holds a k3s cluster's keys. cloud-init makes
# them anew at each boot, and runs this in its last stage.
for instance in /var/lib/cloud/instances/*; do
  rm -f "$instance/user-data.txt" "$instance/user-data.txt.i" "$instance/cloud-config.txt" "$instance/obj.pkl"
done
grep -rlsF slipway:k3s_cloud_init /var/lib/cloud/instances /run/cloud-init | while read -r copy; do
  rm -f "$copy"
done
