"""TF-IDF of source code, into kNN, k-means and an SVC that name the initial of each passage's file."""

from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from bench.datasets import passages

texts, test_texts, y, y_test = train_test_split(*passages(9000), random_state=0)
vectorizer = TfidfVectorizer(min_df=2, sublinear_tf=True)
X, X_test = vectorizer.fit_transform(texts), vectorizer.transform(test_texts)
print(KNeighborsClassifier(metric="cosine", weights="distance").fit(X, y).score(X_test, y_test))
print(normalized_mutual_info_score(y, KMeans(30, n_init=3, random_state=0).fit_predict(X)))
print(SVC(C=10).fit(X, y).score(X_test, y_test))
