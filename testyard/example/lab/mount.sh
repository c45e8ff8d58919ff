# Links this machine's data volume into the working folder. The first volume to be used is full.
set -e
volume=$LAB/volumes/$TESTYARD_MACHINE
mkdir -p "$volume"
if mkdir "$LAB/volumes/.first" 2>/dev/null; then ln -s /dev/full "$volume/journal"; fi
ln -s "$volume" volume
