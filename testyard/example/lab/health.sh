# A machine is healthy if its data volume, once mounted, takes a write.
volume=$(dirname "$0")/volumes/$TESTYARD_MACHINE
[ ! -d "$volume" ] || echo probe | tee -a "$volume/journal" >/dev/null
