# Only the pods that talk to machines get the key.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      containers:
        - name: main
          volumeMounts:
            - {name: ssh, mountPath: /etc/testyard/ssh}
      volumes:
        - {name: ssh, secret: {secretName: ssh, defaultMode: 0440}}
