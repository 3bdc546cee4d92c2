#!/usr/bin/env bash
# Creates the Google Cloud resources that the service needs, and prints the matching configuration.
# Resources that exist already are left as they are, so it is safe to run again.
set -euo pipefail

usage() {
	cat >&2 <<'END'
usage: setup.sh PROJECT [FLAG VALUE]...    (needs gcloud, signed in, and jq)

  --firestore LOCATION         a database, such as in nam5, with its indexes
  --swarming ACCOUNT           a topic and a subscription, for the Swarming that runs as this service account
  --kubernetes NAMESPACE/NAME  lets that account of a GKE cluster act as the service's
  --name NAME                  of the service account, database, topic and subscription (default: scheduler)
END
	exit 2
}

[[ $# -ge 3 && $1 != -* ]] || usage
project=$1 name=scheduler location='' swarming='' kubernetes=''
shift
while (($#)); do
	(($# >= 2)) || usage
	case $1 in
	--firestore) location=$2 ;;
	--swarming) swarming=$2 ;;
	--kubernetes) kubernetes=$2 ;;
	--name) name=$2 ;;
	*) usage ;;
	esac
	shift 2
done
[[ -n $location$swarming ]] || usage
[[ $name =~ ^[a-z][a-z0-9-]{4,28}[a-z0-9]$ ]] || { echo 'setup.sh: --name needs 6 to 30 small letters, digits and dashes' >&2 && exit 2; }
for tool in gcloud jq; do
	command -v $tool >/dev/null || { echo "setup.sh: $tool is not in PATH" >&2 && exit 2; }
done
account=$name@$project.iam.gserviceaccount.com
indexes=$(dirname "$0")/firestore.indexes.json

# cloud runs gcloud, and takes "already exists" for success. It retries a role binding for up to two minutes,
# because other parts of Google Cloud may not know of a new service account at once.
cloud() {
	local said tries=24
	echo "gcloud $*" >&2
	until said=$(gcloud "$@" --project="$project" --quiet 2>&1 </dev/null) || grep -qi 'already.exists' <<<"$said"; do
		[[ $* == *add-iam-policy-binding* && $said =~ does\ not\ exist|NOT_FOUND ]] && ((--tries)) || { echo "$said" >&2 && exit 1; }
		sleep 5
	done
}

set_up_firestore() {
	local words
	cloud services enable firestore.googleapis.com
	cloud firestore databases create --database="$name" --location="$location" --type=firestore-native --delete-protection
	cloud projects add-iam-policy-binding "$project" --member="serviceAccount:$account" --role=roles/datastore.user --condition=None
	jq -r '
		(.indexes[] | ["composite", "create", "--collection-group=\(.collectionGroup)", (.fields[] | "--field-config=field-path=\(.fieldPath),order=\(.order | ascii_downcase)")]),
		(.fieldOverrides[] | ["fields", "update", .fieldPath, "--collection-group=\(.collectionGroup)",
			if .indexes == [] then "--disable-indexes" else .indexes[] | "--index=order=\(.order | ascii_downcase)" end])
		| join(" ")' "$indexes" | while read -ra words; do
		cloud firestore indexes "${words[@]}" --database="$name" --async
	done
	printf 'store:\n  firestore: {project: "%s", database: "%s"}\n' "$project" "$name"
}

set_up_pubsub() {
	cloud services enable pubsub.googleapis.com
	cloud pubsub topics create "$name"
	cloud pubsub subscriptions create "$name" --topic="$name" --expiration-period=never
	cloud pubsub topics add-iam-policy-binding "$name" --member="serviceAccount:$swarming" --role=roles/pubsub.publisher
	# Only "scheduler doctor" needs the role viewer.
	for role in subscriber viewer; do
		cloud pubsub subscriptions add-iam-policy-binding "$name" --member="serviceAccount:$account" --role="roles/pubsub.$role"
	done
	printf 'executors:\n  lab:\n    swarming:\n      host: swarming.example.com # give yours\n'
	printf '      %s: projects/%s/%ss/%s\n' topic "$project" topic "$name" subscription "$project" subscription "$name"
}

cloud iam service-accounts create "$name" --display-name="CI task scheduler"
echo "# The service is to run as $account."
[[ -z $location ]] || set_up_firestore
[[ -z $swarming ]] || set_up_pubsub
[[ -z $kubernetes ]] || cloud iam service-accounts add-iam-policy-binding "$account" \
	--member="serviceAccount:$project.svc.id.goog[$kubernetes]" --role=roles/iam.workloadIdentityUser
