# Replays a year's bundles from a bucket, in eight shards. Each pod prints one line for each of its bundles, and
# the Job completes only if all of them pass.
#
# It needs an image built from ../Dockerfile, the ConfigMap distproof-policy with audit.toml and its keyrings, and
# the Secret distproof-bucket with the AWS variables. Read-only credentials are enough.
apiVersion: batch/v1
kind: Job
metadata:
  name: distproof-replay
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  backoffLimitPerIndex: 2
  # An outage of the bucket gives exit status 2 or 3, so those get another attempt.
  podFailurePolicy:
    rules:
      - action: FailIndex
        onExitCodes: { operator: In, values: [1, 4] }
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: replay
          image: registry.example/distproof
          command: [bash, -c]
          # Kubernetes counts from 0, and --shard from 1.
          args:
            - |
              let shard=JOB_COMPLETION_INDEX+1
              exec distproof replay "$RUNS" --store "$STORE" --policy "$POLICY" --shard "$shard/$SHARDS"
          env:
            - { name: SHARDS, value: "8" } # the same as completions
            - { name: RUNS, value: "s3://team/runs/2026" }
            - { name: STORE, value: "s3://team/evidence" }
            - { name: POLICY, value: /policy/audit.toml }
            - { name: DISTPROOF_HOME, value: /scratch }
          envFrom:
            - secretRef: { name: distproof-bucket }
          volumeMounts:
            - { name: policy, mountPath: /policy, readOnly: true }
            - { name: scratch, mountPath: /scratch }
      volumes:
        - name: policy
          configMap: { name: distproof-policy }
        - name: scratch
          emptyDir: {}
