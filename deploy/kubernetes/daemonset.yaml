# One agent on each node. Build deploy/Dockerfile, push it, and put its name in `image`.
apiVersion: v1
kind: Namespace
metadata:
  name: mpitrace
  labels:
    # The other levels forbid hostPID.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: mpitrace-agent
  namespace: mpitrace
  labels:
    app.kubernetes.io/name: mpitrace-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: mpitrace-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mpitrace-agent
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "10971"
    spec:
      # The first shows every pod's ranks. The second gives process events and the node's name.
      hostPID: true
      hostNetwork: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
          effect: NoSchedule
      containers:
        - name: agent
          image: mpitrace:latest
          imagePullPolicy: IfNotPresent
          args: [agent]
          env:
            - name: MPITRACE_LISTEN
              value: ":10971"
          ports:
            - name: metrics
              containerPort: 10971
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            initialDelaySeconds: 30
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The runtimes' default profiles forbid reading another container's processes.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            capabilities:
              drop: [ALL]
              # Before Linux 6.10, or where kernel.perf_event_paranoid is above 2, as on Debian and
              # Ubuntu, set `privileged: true` and drop allowPrivilegeEscalation.
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SETUID, SETGID]
          volumeMounts:
            - {name: spool, mountPath: /var/spool/mpitrace}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: spool
          hostPath: {path: /var/spool/mpitrace, type: DirectoryOrCreate}
        - name: tmp
          emptyDir: {}
