# Four ranks, one to a pod. First make the secret:
#   openssl rand -hex 32 | kubectl create secret generic sum --from-file=key=/dev/stdin
apiVersion: v1
kind: Service
metadata:
  name: sum
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: sum
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sum
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 0
  template:
    spec:
      subdomain: sum
      restartPolicy: Never
      containers:
        - name: rank
          image: your-image
          env:
            - name: ALLHANDS_SIZE
              value: "4"
            - name: ALLHANDS_RENDEZVOUS
              value: "sum-0.sum:29500"
            - name: ALLHANDS_SECRET
              valueFrom:
                secretKeyRef:
                  name: sum
                  key: key
