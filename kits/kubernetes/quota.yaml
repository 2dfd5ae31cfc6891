# A task that finds the quota full waits, up to --create-timeout.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: sandboxes
spec:
  hard:
    pods: "50"
    count/jobs.batch: "50"
