"""A first lesson: four classifiers and k-means on 150 rows."""

from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

X, y = load_iris(return_X_y=True)
for model in (
    KNeighborsClassifier(),
    SVC(),
    DecisionTreeClassifier(random_state=0),
    RandomForestClassifier(random_state=0),
):
    print(cross_val_score(model, X, y).mean())
print(KMeans(3, n_init=10, random_state=0).fit(X).inertia_)
