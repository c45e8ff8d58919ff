"""Maps `dags/` and `plugins/` to import names that cannot clash with a user's own Airflow folders."""

from setuptools import find_packages, setup

setup(
    packages=[
        *find_packages(
            include=["machine_pool*", "diagnosis_agent*", "failure_analysis*", "testyard*", "streamlit_app*"]
        ),
        "testyard_airflow",
        "testyard_dags",
    ],
    package_dir={"testyard_airflow": "plugins/testyard_airflow", "testyard_dags": "dags"},
    package_data={"": ["**/*"]},
    exclude_package_data={"": ["*.pyc"]},
)
